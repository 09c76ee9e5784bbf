//! Options, and the files and flags that set them.
