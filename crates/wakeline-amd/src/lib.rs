//! Finding and calling AMD's libraries, in the program or beside it.

pub mod sdk;
