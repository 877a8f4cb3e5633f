// Ledger prints its port. /save holds a mutex across a write that takes 400 ms, and /balance needs that
// mutex. Each /watch leaves 50 goroutines behind.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

type Ledger struct {
	journal net.Conn
	entries int
	mutex   sync.Mutex
}

func (ledger *Ledger) save(http.ResponseWriter, *http.Request) {
	ledger.mutex.Lock()
	defer ledger.mutex.Unlock()
	ledger.journal.Write([]byte("ab"))
	ledger.entries++
}

func (ledger *Ledger) balance(writer http.ResponseWriter, _ *http.Request) {
	ledger.mutex.Lock()
	entries := ledger.entries
	ledger.mutex.Unlock()
	fmt.Fprintln(writer, entries)
}

func readSlowly(journal io.Reader) {
	for one := make([]byte, 1); ; {
		journal.Read(one)
		time.Sleep(400 * time.Millisecond)
		journal.Read(one)
	}
}

func awaitChange(changes chan int) {
	<-changes
}

func watch(http.ResponseWriter, *http.Request) {
	for count := 0; count < 50; count++ {
		go awaitChange(make(chan int))
	}
}

func main() {
	near, far := net.Pipe()
	go readSlowly(far)
	ledger := &Ledger{journal: near}
	http.HandleFunc("/save", ledger.save)
	http.HandleFunc("/balance", ledger.balance)
	http.HandleFunc("/watch", watch)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	panic(http.Serve(listener, nil))
}
