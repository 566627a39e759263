//! The system-call boundary, and the only place with `unsafe`. What it exports is safe to call.
#![allow(unsafe_code)]
