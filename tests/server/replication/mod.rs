//! Replicated groups of real processes.

mod access;
mod web;
