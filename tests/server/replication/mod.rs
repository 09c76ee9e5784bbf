//! Replicated groups of real processes.

mod access;
mod tools;
mod web;
