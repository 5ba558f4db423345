/* The return type of a function of which the loader picks the version for
   the widest vectors that the processor has. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define on_vectors __attribute__((target_clones("avx512f", "avx2", "default"))) void
#else
#define on_vectors void
#endif
