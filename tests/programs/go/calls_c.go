// Calls_c computes and sleeps in C until it is killed.
package main

/*
#include <unistd.h>

__attribute__((noinline)) static void spin(void) {
	for (volatile int step = 0; step < 20000000; step++);
}

__attribute__((noinline)) static int doze(void) {
	return usleep(100000) + 1;
}
*/
import "C"
import "fmt"

func compute() { C.spin() }

func rest() { C.doze() }

func main() {
	fmt.Println("ready")
	for {
		compute()
		rest()
	}
}
