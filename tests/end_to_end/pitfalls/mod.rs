//! Unusual things that a program with a probe may do. None may lead to a wrong figure or a leak.

mod ends;
mod figures;
mod unloading;
