import java.io.IOException;
import java.nio.channels.Selector;

/** Waits on a selector until it is given a line, and then computes for ever. With an argument, it does so inside the loop. */
public class Chore {
    static volatile long sum;

    static void crunch() {
        while (true) {
            sum++;
        }
    }

    public static void main(String[] arguments) throws IOException {
        Selector selector = Selector.open();
        System.out.println("ready");
        while (arguments.length > 0 || System.in.available() == 0) {
            selector.select(10);
            if (arguments.length > 0 && System.in.available() > 0) {
                crunch();
            }
        }
        if (arguments.length == 0) {
            crunch();
        }
        selector.close();
    }
}
