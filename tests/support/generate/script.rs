//! Scripts and functions that run the stream generator's commands, or write several types at once.

use super::Dice;

const SCRIPTS: &[&str] = &[
    "return redis.call(unpack(ARGV))",
    "return {redis.pcall(unpack(ARGV)), #KEYS}",
    "redis.setresp(3) return redis.call(unpack(ARGV))",
    "redis.pcall(unpack(ARGV)) return {redis.pcall(unpack(ARGV)), redis.call('exists', 's', 't')}",
    "redis.call(unpack(ARGV)) error('after the call')",
    "redis.call('select', 1) return redis.call(unpack(ARGV))",
    "return cjson.encode(redis.call(unpack(ARGV)))",
    "return cmsgpack.pack(redis.call(unpack(ARGV)))",
    "for at, word in ipairs(ARGV) do redis.call('rpush', 'lua-list', word) \
     redis.call('hincrby', 'lua-hash', word, at) redis.call('sadd', 'lua-set', word) \
     redis.call('zadd', 'lua-sorted', 7365500960956416 + at, word) end \
     return {redis.call('incr', 'lua-count'), redis.call('zpopmax', 'lua-sorted')}",
    "#!lua\nreturn redis.call(unpack(ARGV))",
    "#!lua flags=no-writes\nreturn redis.call(unpack(ARGV))",
];

const LIBRARIES: &[&str] = &["first", "second"];
const FUNCTIONS: &[&str] = &["f", "g", "h"];

pub fn command(dice: &mut Dice) -> Vec<String> {
    let (library, function) = (dice.pick(LIBRARIES), dice.pick(FUNCTIONS));
    let line = match dice.number(0..=19) {
        0..=9 => {
            let (name, script) = (dice.pick(&["EVAL", "EVAL", "EVAL_RO"]), dice.pick(SCRIPTS));
            return run(dice, name, script);
        }
        10..=13 => {
            let name = dice.pick(&["FCALL", "FCALL", "FCALL_RO"]);
            return run(dice, name, function);
        }
        14..=16 => return load(dice, library, function),
        17 => format!("FUNCTION LIST LIBRARYNAME {library} {}", dice.option(50, &["WITHCODE"])),
        18 => format!("FUNCTION DELETE {library}"),
        _ if dice.chance(20) => format!("FUNCTION FLUSH {}", dice.option(50, &["SYNC", "ASYNC"])),
        _ => "FUNCTION STATS".to_owned(),
    };
    super::words(&line)
}

fn run(dice: &mut Dice, name: &str, script: &str) -> Vec<String> {
    let keys = if dice.chance(90) { "1 s" } else { dice.pick(&["0", "-1", "x", "99"]) };
    let mut words = vec![name.to_owned(), script.to_owned()];
    words.extend(super::words(keys));
    // What XINFO returns depends on the server, and cannot be masked once a script has encoded it.
    let mut commands = std::iter::repeat_with(|| super::stream::command(dice));
    words.extend(commands.find(|command| command[0] != "XINFO").into_iter().flatten());
    words
}

fn load(dice: &mut Dice, library: &str, function: &str) -> Vec<String> {
    let flags = dice.option(30, &["'no-writes'", "'allow-oom'"]);
    let mut words = super::words(&format!("FUNCTION LOAD {}", dice.option(60, &["REPLACE"])));
    words.push(format!(
        "#!lua name={library}\nredis.register_function{{function_name='{function}', \
         flags={{{flags}}}, callback=function(_, args) return redis.call(unpack(args)) end}}"
    ));
    words
}
