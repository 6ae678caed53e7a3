//! Makes doctests of the Rust in the manual and the READMEs. It is a crate of its own, since one
//! that is published cannot reach files outside itself.
//!
//! On these pages, a block of code that names no language is taken for Rust.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;

    #[doc = include_str!("../../engine/log/README.md")]
    struct LogReadme;

    #[doc = include_str!("../../engine/store/README.md")]
    struct StoreReadme;
}
