// Server prints its port, and answers at once, or after 300 ms for the query ?slow.
package main

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

func answer(_ http.ResponseWriter, request *http.Request) {
	if request.URL.RawQuery == "slow" {
		time.Sleep(300 * time.Millisecond)
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	panic(http.Serve(listener, http.HandlerFunc(answer)))
}
