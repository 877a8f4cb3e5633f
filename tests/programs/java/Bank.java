import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.LinkedList;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Prints its port. In a pool of threads, /post holds a monitor for 150 ms, and /tidy collects garbage. */
public class Bank {
    static class Ledger {
        synchronized void post() {
            LockSupport.parkNanos(150_000_000);
        }
    }

    static final Ledger ledger = new Ledger();
    static final LinkedList<Integer> kept = new LinkedList<>();

    static void serve(String path) {
        if (path.equals("/post")) {
            ledger.post();
        } else if (path.equals("/tidy")) {
            System.gc();
        }
    }

    /** The argument is the number of objects to keep. */
    public static void main(String[] arguments) throws Exception {
        for (int count = Integer.parseInt(arguments[0]); count > 0; count--) {
            kept.add(count);
        }
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.createContext("/", exchange -> {
            serve(exchange.getRequestURI().getPath());
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
        System.out.println(server.getAddress().getPort());
    }
}
