// Prints its port. It computes for 300 ms for /report, collects garbage for /tidy, and prints a size for /heap.
const http = require("node:http");
const v8 = require("node:v8");
const vm = require("node:vm");

// It is all on one line, so that every sample in it has the same line.
function renderReport(end) { let sum = 0; while (Date.now() < end) for (let step = 0; step < 1e5; step++) sum += step; return sum; }

// The argument is the number of objects to keep.
globalThis.kept = Array.from({ length: Number(process.argv[2] ?? 0) }, (_, index) => ({ inner: { index } }));
v8.setFlagsFromString("--expose-gc");
const collectGarbage = vm.runInNewContext("gc");

const server = http.createServer(function serve(request, response) {
  if (request.url === "/report") renderReport(Date.now() + 300);
  if (request.url === "/tidy") collectGarbage();
  if (request.url === "/heap") console.log(String(process.memoryUsage().heapTotal));
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
