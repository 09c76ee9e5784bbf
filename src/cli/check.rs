//! `xrill check`: verifies or repairs a data folder.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::replication::tools;
use crate::storage::RealDisk;

pub fn command() -> Command {
    let dir = Arg::new("DIR").required(true).value_parser(value_parser!(PathBuf));
    let repair = Arg::new("repair").long("repair").action(ArgAction::SetTrue);
    Command::new("check")
        .about("Verify a data folder that no server is using")
        .arg(dir.help("The data folder"))
        .arg(repair.help(
            "Keep what comes before any damage, and copies of the original files. \
             A damaged member of a group is emptied, so that it rejoins",
        ))
}

pub fn run(matches: &ArgMatches) -> Result<String, String> {
    let dir = matches.get_one::<PathBuf>("DIR").expect("clap requires it");
    let repair = matches.get_flag("repair");
    let disk = if repair { RealDisk::keeping_ownership(dir) } else { RealDisk::new(dir) };
    tools::check(Arc::new(disk), repair)
}
