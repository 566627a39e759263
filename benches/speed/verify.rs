//! The speed of `-v`'s filling and comparing, beside `memcpy` and `memcmp`.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Instant;

use rds_stress::failure::Result;
use rds_stress::units::show_bytes;
use rds_stress::wire::pattern::Pattern;

use crate::score::{Target, alternate};

const PAGE: usize = 4096;
const BYTES_PER_ROUND: usize = 2 << 30;

pub fn run() -> Result<()> {
    let pattern = Pattern::unique([1]);
    for len in [1 << 10, 64 << 10, 1 << 20] {
        let (buffer, mut room) = (RefCell::new(vec![0; len]), vec![0; len + PAGE]);
        // Some CPUs copy far slower between buffers that lie at nearly the same offset in a page.
        let offset = (buffer.borrow().as_ptr().addr() + PAGE / 2).wrapping_sub(room.as_ptr().addr()) % PAGE;
        let source = &mut room[offset..][..len];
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
