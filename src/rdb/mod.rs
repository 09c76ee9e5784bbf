//! Redis's RDB format, in both directions.
