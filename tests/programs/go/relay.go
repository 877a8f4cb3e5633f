// Relay prints its port, and answers at once. For the query ?scan it waits while another goroutine computes.
// Its argument is how often it wraps each connection.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

var jobs = make(chan chan int)
var kept atomic.Pointer[wrapped]

func scan(end time.Time) (sum int) {
	for time.Now().Before(end) {
		for step := 0; step < 100_000; step++ {
			sum += step * sum % 7
		}
	}
	return sum
}

func answer(_ http.ResponseWriter, request *http.Request) {
	if request.URL.RawQuery == "scan" {
		reply := make(chan int)
		jobs <- reply
		<-reply
	}
}

type wrapped struct{ net.Conn }

type wrapper struct{ net.Listener }

// Each connection gets a goroutine that has nothing to do with it, but holds its neighbour on the heap.
func (listener wrapper) Accept() (net.Conn, error) {
	neighbour := &wrapped{}
	connection, err := listener.Listener.Accept()
	go standBy(neighbour, 64)
	return &wrapped{connection}, err
}

// Its stack is deeper than a handler's.
//
//go:noinline
func standBy(neighbour *wrapped, depth int) {
	if depth > 0 {
		standBy(neighbour, depth-1)
	} else {
		time.Sleep(time.Second)
	}
	kept.Store(neighbour)
}

func main() {
	go func() {
		for reply := range jobs {
			reply <- scan(time.Now().Add(300 * time.Millisecond))
		}
	}()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for count, _ := strconv.Atoi(os.Args[1]); count > 0; count-- {
		listener = wrapper{listener}
	}
	panic(http.Serve(listener, http.HandlerFunc(answer)))
}
