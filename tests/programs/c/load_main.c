/* Loads the library that its argument names, and calls that library's `main`. */
#include <dlfcn.h>

int main(int count, char **arguments) {
    int (*its_main)(void);
    *(void **)&its_main = dlsym(dlopen(arguments[count - 1], RTLD_NOW), "main");
    return its_main();
}
