// A library whose block comes from an inlined call.
namespace maps {
__attribute__((always_inline)) inline char *tiles(unsigned long bytes) {
    return new char[bytes]; // The line that the test expects.
}
} // namespace maps

extern "C" char *load_tiles() {
    char *tiles = maps::tiles(64 << 20);
    tiles[0] = 1;
    return tiles;
}
