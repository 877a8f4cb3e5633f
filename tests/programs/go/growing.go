// A server whose map grows. It prints how many bytes its own heap profile gives for that, and goes on
// allocating short-lived buffers.
package main

import (
	"fmt"
	"math"
	"net"
	"net/http"
	_ "net/http/pprof"
	"runtime"
	"strings"
	"time"
)

var sessions = map[int][]byte{}
var scratch []byte

//go:noinline
func remember(number int) {
	sessions[number] = []byte(strings.Repeat("x", 4000))
}

// It scales the samples as pprof does.
func profiled() (bytes float64) {
	runtime.GC()
	records := make([]runtime.MemProfileRecord, 4096)
	count, _ := runtime.MemProfile(records, false)
	for _, record := range records[:count] {
		frames := runtime.CallersFrames(record.Stack())
		for frame, more := frames.Next(); more; frame, more = frames.Next() {
			if frame.Function == "main.remember" {
				size := float64(record.InUseBytes() / record.InUseObjects())
				bytes += float64(record.InUseBytes()) / (1 - math.Exp(-size/float64(runtime.MemProfileRate)))
			}
		}
	}
	return bytes
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Serve(listener, nil)
	for number := 0; number < 20000; number++ {
		remember(number)
	}
	fmt.Printf("%.0f\n", profiled())
	for {
		scratch = make([]byte, 100000)
		time.Sleep(5 * time.Millisecond)
	}
}
