//! The speed of `-v`'s filling and comparing, beside `memcpy` and `memcmp`.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Instant;

use memmap2::MmapMut;
use rds_stress::testing::{Context, Pattern, Result, V4_LEN as HEADER, show_bytes};

use crate::series::{Target, alternate};

const PAGE: usize = 4096;
const BYTES_PER_ROUND: usize = 2 << 30;

pub(crate) fn run() -> Result<()> {
    let pattern = Pattern::unique([1]);
    for len in [1 << 10, 64 << 10, 1 << 20] {
        // The data follows a header at the start of a page, as in a message. The source lies half a
        // page on: some CPUs copy far slower between buffers at nearly the same offset in a page.
        let pages = || MmapMut::map_anon(len + PAGE).cannot("allocate a buffer");
        let (mut message, mut other_pages) = (pages()?, pages()?);
        let buffer = RefCell::new(&mut message[HEADER..][..len]);
        let source = &mut other_pages[HEADER + PAGE / 2..][..len];
        pattern.fill(source);
        let speed = |pass: &dyn Fn(&mut [u8])| {
            let (start, buffer) = (Instant::now(), &mut *buffer.borrow_mut());
            (0..BYTES_PER_ROUND / len).for_each(|_| pass(black_box(buffer)));
            Ok(BYTES_PER_ROUND as f64 / 1e9 / start.elapsed().as_secs_f64())
        };
        let [fill, copy, check, compare] = alternate([
            &|| speed(&|buffer| black_box(pattern).fill(buffer)),
            &|| speed(&|buffer| buffer.copy_from_slice(source)),
            &|| speed(&|buffer| assert!(black_box(pattern).check(buffer).is_none())),
            &|| speed(&|buffer| assert!(*buffer == *source)),
        ])?;
        let size = show_bytes(len as u64);
        fill.show_against(&copy, &format!("filling {size}, to memcpy"), "GB/s", Target::AtLeast(0.5));
        check.show_against(&compare, &format!("comparing {size}, to memcmp"), "GB/s", Target::AtLeast(0.5));
    }
    Ok(())
}
