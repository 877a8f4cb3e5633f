import java.util.concurrent.Phaser;
import java.util.concurrent.locks.ReentrantLock;

/** Two threads take a monitor and a lock in opposite orders. It prints a line once each has its first. */
public class Knot {
    static class Ledger {}

    static final Ledger ledger = new Ledger();
    static final ReentrantLock audit = new ReentrantLock();
    static final Phaser halfway = new Phaser(3);

    static void deposit() {
        synchronized (ledger) {
            halfway.arriveAndAwaitAdvance();
            audit.lock();
        }
    }

    static void inspect() {
        audit.lock();
        halfway.arriveAndAwaitAdvance();
        synchronized (ledger) {
            audit.unlock();
        }
    }

    public static void main(String[] arguments) {
        new Thread(Knot::deposit, "teller-of-the-first-counter").start();
        new Thread(Knot::inspect, "auditor-from-head-office").start();
        halfway.arriveAndAwaitAdvance();
        System.out.println("ready");
    }
}
