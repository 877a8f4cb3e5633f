/* Runs Python from the shared library in its first argument. The other arguments are Python's. */
#include <dlfcn.h>

int main(int count, char **arguments) {
    int (*python)(int, char **);
    *(void **)&python = dlsym(dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
    return python(count - 2, arguments + 2);
}
