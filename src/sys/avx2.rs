//! Writing and comparing an arithmetic progression of 64-bit words, four at a time.
//!
//! Each function takes as many whole vectors as the data has and returns the rest. On a CPU without AVX2 the
//! rest is everything. The compiler can vectorise such loops itself, but leaves up to 120 bytes to a slow loop.

/// Writes `first`, `first + step` and so on.
#[inline(always)]
pub(crate) fn fill(first: u64, step: u64, data: &mut [u8]) -> &mut [u8] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        let (vectors, rest) = data.as_chunks_mut();
        // SAFETY: the CPU has just been found to have AVX2.
        unsafe { x86::fill(first, step, vectors) };
        return rest;
    }
    let _ = (first, step);
    data
}

/// It is `None` if what was compared is not what [`fill`] writes.
#[inline(always)]
pub(crate) fn compare(first: u64, step: u64, data: &[u8]) -> Option<&[u8]> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        let (vectors, rest) = data.as_chunks();
        // SAFETY: the CPU has just been found to have AVX2.
        return unsafe { x86::matches(first, step, vectors) }.then_some(rest);
    }
    let _ = (first, step);
    Some(data)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    /// The first four words, and what to add to them for the next four.
    #[target_feature(enable = "avx2")]
    fn start(first: u64, step: u64) -> (__m256i, __m256i) {
        let word = |index: u64| first.wrapping_add(step.wrapping_mul(index)) as i64;
        (_mm256_setr_epi64x(word(0), word(1), word(2), word(3)), _mm256_set1_epi64x((step << 2) as i64))
    }

    #[target_feature(enable = "avx2")]
    pub(crate) fn fill(first: u64, step: u64, vectors: &mut [[u8; 32]]) {
        let (mut words, stride) = start(first, step);
        for vector in vectors {
            // SAFETY: the vector has the 32 bytes that are stored, and they need no alignment.
            unsafe { _mm256_storeu_si256(vector.as_mut_ptr().cast(), words) };
            words = _mm256_add_epi64(words, stride);
        }
    }

    #[target_feature(enable = "avx2")]
    pub(crate) fn matches(first: u64, step: u64, vectors: &[[u8; 32]]) -> bool {
        let ((mut words, stride), mut difference) = (start(first, step), _mm256_setzero_si256());
        for vector in vectors {
            // SAFETY: the vector has the 32 bytes that are loaded, and they need no alignment.
            let found = unsafe { _mm256_loadu_si256(vector.as_ptr().cast()) };
            difference = _mm256_or_si256(difference, _mm256_xor_si256(words, found));
            words = _mm256_add_epi64(words, stride);
        }
        _mm256_testz_si256(difference, difference) == 1
    }
}
