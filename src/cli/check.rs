//! `xrill check`: verifies or repairs a data folder.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::storage;

pub fn command() -> Command {
    let dir = Arg::new("DIR").required(true).value_parser(value_parser!(PathBuf));
    let repair = Arg::new("repair").long("repair").action(ArgAction::SetTrue);
    Command::new("check")
        .about("Verify a data folder that no server is using")
        .arg(dir.help("The data folder"))
        .arg(repair.help("Keep what comes before any damage, and copies of the original files"))
}

pub fn run(matches: &ArgMatches) -> Result<String, String> {
    let dir = matches.get_one::<PathBuf>("DIR").expect("clap requires it");
    storage::check(dir, matches.get_flag("repair")).map_err(|error| error.to_string())
}
