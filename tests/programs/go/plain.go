// Plain prints its port, and serves HTTP without net/http. It sleeps before it answers /?doze.
package main

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"time"
)

// After the first lines, only variables on the stack lead to the connection.
func serve(connection net.Conn) {
	defer connection.Close()
	reader, writer := bufio.NewReader(connection), bufio.NewWriter(connection)
	if line, _ := reader.ReadString('\n'); strings.Contains(line, "?doze") {
		time.Sleep(300 * time.Millisecond)
	}
	writer.WriteString("HTTP/1.0 200 OK\r\n\r\n")
	writer.Flush()
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for {
		if connection, err := listener.Accept(); err == nil {
			go serve(connection)
		}
	}
}
