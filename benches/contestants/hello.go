// Answers each HTTP request with one word. The argument is the port.
package main

import (
	"log"
	"net/http"
	"os"
)

func main() {
	hello := func(reply http.ResponseWriter, _ *http.Request) { reply.Write([]byte("hello\n")) }
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(hello)))
}
