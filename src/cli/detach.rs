//! `xrill detach`: makes a member's folder stand alone.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::replication::tools;
use crate::storage::RealDisk;

pub fn command() -> Command {
    let dir = Arg::new("DIR").required(true).value_parser(value_parser!(PathBuf));
    let repair = Arg::new("repair").long("repair").action(ArgAction::SetTrue);
    Command::new("detach")
        .about("Apply a stopped member's whole Raft log, and make its folder stand alone")
        .arg(dir.help("The member's data folder"))
        .arg(repair.help("Keep what comes before any damage, and copies of the original files"))
}

pub fn run(matches: &ArgMatches) -> Result<String, String> {
    let dir = matches.get_one::<PathBuf>("DIR").expect("clap requires it");
    tools::detach(Arc::new(RealDisk::keeping_ownership(dir)), matches.get_flag("repair"))
}
