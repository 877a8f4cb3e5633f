// Relay prints its port, and answers at once. For the query ?scan it waits while another goroutine computes.
// With an argument, it wraps each connection.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

var jobs = make(chan chan int)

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

// The handler's goroutine is too many pointers away from the socket of such a connection.
type wrapped struct{ net.Conn }

type wrapper struct{ net.Listener }

func (listener wrapper) Accept() (net.Conn, error) {
	connection, err := listener.Listener.Accept()
	return &wrapped{&wrapped{connection}}, err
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
	if len(os.Args) > 1 {
		listener = wrapper{listener}
	}
	panic(http.Serve(listener, http.HandlerFunc(answer)))
}
