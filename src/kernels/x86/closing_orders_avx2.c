/* The table of kernels/sparse_simd.h, which all of x86's builds share. */

/* If entry i is in the mask, the indices of its two bytes, after those of the entries before it. */
#define ENTRY(mask, i)                                                                                                 \
    ((unsigned __int128)(((mask) >> (i) & 1) * (0x0100 + 0x0202 * (i))) << 16 * __builtin_popcount((mask) % (1 << (i))))
#define ORDER(m)                                                                                                       \
    (ENTRY(m, 0) | ENTRY(m, 1) | ENTRY(m, 2) | ENTRY(m, 3) | ENTRY(m, 4) | ENTRY(m, 5) | ENTRY(m, 6) | ENTRY(m, 7))
#define ORDERS_4(m) ORDER(m), ORDER((m) + 1), ORDER((m) + 2), ORDER((m) + 3)
#define ORDERS_16(m) ORDERS_4(m), ORDERS_4((m) + 4), ORDERS_4((m) + 8), ORDERS_4((m) + 12)
#define ORDERS_64(m) ORDERS_16(m), ORDERS_16((m) + 16), ORDERS_16((m) + 32), ORDERS_16((m) + 48)

const unsigned __int128 exint_closing_orders[256] = {ORDERS_64(0), ORDERS_64(64), ORDERS_64(128), ORDERS_64(192)};
