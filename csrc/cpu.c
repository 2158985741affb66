/* What this processor can run. Compiled once, with no instruction-set flags. */

#ifdef __x86_64__
int has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

int has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}
#else
int has_avx2(void) { return 0; }
int has_avx512(void) { return 0; }
#endif
