// The same program as C++, where it also uses `new` and `delete`.
#include "allocators.c"
