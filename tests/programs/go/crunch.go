// Crunch computes in one function until it is killed.
package main

var total int

//go:noinline
func crunch() {
	for step := range 1_000_000 {
		total += step
	}
}

func main() {
	for {
		crunch()
	}
}
