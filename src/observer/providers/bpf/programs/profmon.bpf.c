/* The programs that run in the kernel. Each header below does one job, and `build` compiles them
 * into the objects that the monitor holds.
 *
 * A program is named after its tracepoint, with a word for its job after a double underscore.
 * Programs only read. They never wake the monitor, which empties their ring buffer in each round.
 */

#include "disks.h"
#include "samples.h"
#include "signals.h"
#include "sockets.h"
#include "switches.h"

/* The kernel lets only programs with a licence like this one read memory. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* `build --check` looks for this digest of the source. */
#define TEXT_OF(word) #word
#define AS_TEXT(word) TEXT_OF(word)
const volatile char source_digest[] = AS_TEXT(SOURCE_DIGEST);
