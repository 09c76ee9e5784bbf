//! What a client has asked of the commands that write RDB files.

#[derive(Debug, Clone, Copy, Default)]
pub struct Export {
    /// Its next commands wait until its `SAVE`, `SYNC` or `SHUTDOWN SAVE` has ended.
    pub is_waiting: bool,
    /// `REPLCONF rdb-only 1`: it is no replica.
    pub wants_file_only: bool,
    /// `REPLCONF capa eof`: it can read a file that ends in a mark, with no length ahead of it.
    pub reads_end_mark: bool,
    /// `REPLCONF rdb-filter-only`.
    pub omits_keys: bool,
    pub omits_libraries: bool,
}
