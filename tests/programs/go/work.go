// Work computes, sorts and allocates until it is killed. With a path as its argument, it writes Go's own
// profile of five seconds there, and ends.
package main

import (
	"fmt"
	"os"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	total int
	kept  [1000][]byte
)

// The compiler inlines this function.
func mix(value int) int {
	return value * 7919 % 10007
}

//go:noinline
func crunch() {
	for step := 0; step < 1_000_000; step++ {
		total += mix(step)
	}
}

//go:noinline
func order() {
	values := make([]int, 20_000)
	for index := range values {
		values[index] = index * 7919 % 10007
	}
	slices.Sort(values)
}

//go:noinline
func allocate() {
	for index := range kept {
		kept[index] = make([]byte, 1000)
	}
}

func main() {
	if len(os.Args) > 1 {
		file, _ := os.Create(os.Args[1])
		pprof.StartCPUProfile(file)
		time.AfterFunc(5*time.Second, func() { pprof.StopCPUProfile(); os.Exit(0) })
	}
	fmt.Println("ready")
	for {
		crunch()
		order()
		allocate()
	}
}
