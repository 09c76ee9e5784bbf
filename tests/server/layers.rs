//! Each layer imports only from its own and those before it, and only the last two touch the world.

use std::path::{Path, PathBuf};

const LAYERS: &[&[&str]] = &[
    &[
        "codec", "config", "cow", "effect", "glob", "host", "limits", "number", "short", "table",
        "time", "tree", "version", "words",
    ],
    &["resp", "stream", "types"],
    &["keyspace"],
    &["client", "rdb", "script", "storage"],
    &["command"],
    &["engine"],
    &["server"],
    &["cli", "embedded", "fuzzing", "lib", "main"],
];

fn layer_of(module: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.contains(&module));
    layer.unwrap_or_else(|| panic!("give the module {module} a layer"))
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each file with its top module and its code, tests aside: they may drive the whole engine.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?.to_owned();
        let code = std::fs::read_to_string(&path).unwrap();
        let code = code.split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        (!name.contains("tests")).then(|| (name.split('/').next().unwrap().to_owned(), name, code))
    };
    files_under(&root).into_iter().filter_map(read).collect()
}

#[test]
fn no_module_imports_from_a_later_layer() {
    for (module, file, code) in sources() {
        let paths = code.split("crate::").skip(1);
        for used in
            paths.filter_map(|path| path.split(|next: char| !next.is_ascii_lowercase()).next())
        {
            assert!(layer_of(used) <= layer_of(&module), "{file} uses {used}");
            assert!(
                !matches!((&*module, used), ("stream", "resp") | ("resp", "stream")),
                "{file} uses {used}"
            );
        }
    }
}

#[test]
fn only_the_server_uses_tokio_sockets_or_a_clock() {
    for (_, file, code) in
        sources().iter().filter(|(module, ..)| layer_of(module) < layer_of("server"))
    {
        for forbidden in ["tokio::", "TcpStream", "Instant::now", "SystemTime::now"] {
            assert!(!code.contains(forbidden), "{file} uses {forbidden}");
        }
    }
}
