// A library that holds 8 MiB from its constructor to its destructor, and briefly 4 MiB more.
static struct Table {
    char *volatile kept = new char[8 << 20], *volatile brief = new char[4 << 20];
    Table() { delete[] brief; }
    ~Table() { delete[] kept; }
} table;
