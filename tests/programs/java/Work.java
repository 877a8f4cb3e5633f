import java.util.Arrays;
import java.util.HashMap;

/** Computes, sorts and allocates until it is killed. */
public class Work {
    static long total;

    // The compiler inlines this method.
    static int mix(int value) {
        return value * 7919 % 10007;
    }

    static void crunch() {
        for (int step = 0; step < 1_000_000; step++) {
            total += mix(step);
        }
    }

    static void order() {
        int[] values = new int[20_000];
        Arrays.setAll(values, index -> index * 7919 % 10007);
        Arrays.sort(values);
    }

    static void allocate() {
        HashMap<String, Integer> names = new HashMap<>();
        for (int index = 0; index < 20_000; index++) {
            names.put(Integer.toString(index), index);
        }
        total += names.size();
    }

    public static void main(String[] arguments) {
        System.out.println("ready");
        while (true) {
            crunch();
            order();
            allocate();
        }
    }
}
