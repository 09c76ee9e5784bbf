//! The dashboard's pages, as HTML. What needs a browser is in tests/browser.

use crate::support::http::{Site, between, load};

/// The text of each row in the tables of the part with this ID.
fn rows(page: &str, id: &str) -> Vec<String> {
    let part = page.split_once(&format!("id=\"{id}\"")).unwrap().1.split("</section>").next();
    let row_text = |row: &str| {
        let pieces = between(row, ">", "<").into_iter().map(str::trim);
        pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" ")
    };
    let bodies = between(part.unwrap(), "<tbody>", "</tbody>");
    bodies.iter().flat_map(|body| between(body, "<tr>", "</tr>")).map(row_text).collect()
}

fn first_column(page: &str, id: &str) -> Vec<String> {
    rows(page, id).iter().map(|row| row.split(' ').next().unwrap().to_owned()).collect()
}

/// Where the button with these words leads.
fn button(page: &str, words: &str) -> Option<String> {
    let before = page.split_once(&format!("\">{words}</a>"))?.0;
    Some(before.rsplit_once("href=\".")?.1.replace("&amp;", "&"))
}

/// The first column of every page, following a button from `target` on.
fn all_pages(site: &Site, target: &str, id: &str, words: &str) -> Vec<String> {
    let next = |page: &String| button(page, words).map(|target| site.page(&target));
    let pages = std::iter::successors(Some(site.page(target)), next);
    pages.flat_map(|page| first_column(&page, id)).collect()
}

#[test]
fn streams_are_paged_in_order_and_searched() {
    let site = Site::start(&[]);
    assert!(site.page("/").contains("No streams yet"));
    let names: Vec<_> = (0..170).map(|index| format!("Sensor:{index:03}")).collect();
    let mut client = site.client();
    load(&mut client, names[..120].iter().map(|name| format!("XADD {name} * f v")));
    client.run("SELECT 5");
    load(&mut client, names[120..].iter().map(|name| format!("XADD {name} * f v")));

    assert_eq!(all_pages(&site, "/", "streams", "Next"), names);
    let third = site.page("/?db=5&before=Sensor:150");
    assert_eq!(first_column(&third, "streams"), names[100..150]);
    let second = site.page(&button(&third, "Previous").unwrap());
    assert_eq!(first_column(&second, "streams"), names[50..100]);
    assert_eq!(button(&site.page("/"), "Previous"), None);

    assert_eq!(all_pages(&site, "/?q=sOR:0", "streams", "Next"), names[..100]);
    assert!(site.page("/?q=absent").contains("No stream matches"));
}

#[test]
fn entries_groups_and_consumers_are_paged() {
    Site::plain_and_packed(&[], |site| {
        let mut client = site.client();
        let names: Vec<_> = (0..101).map(|index| format!("n{index:03}")).collect();
        load(&mut client, (1..=120).map(|second| format!("XADD s {second}000-0 f v")));
        load(&mut client, names.iter().map(|name| format!("XGROUP CREATE s {name} 0")));
        load(&mut client, names.iter().map(|name| format!("XGROUP CREATECONSUMER s n000 {name}")));

        let ids = |seconds: std::ops::RangeInclusive<u32>| -> Vec<String> {
            seconds.rev().map(|second| format!("{second}000-0")).collect()
        };
        assert_eq!(all_pages(site, "/stream?key=s", "entries", "Older"), ids(1..=120));
        let range = "/stream?key=s&from=1970-01-01+00:00:10&to=70000";
        assert_eq!(all_pages(site, range, "entries", "Older"), ids(10..=70));
        assert!(site.page("/stream?key=s&from=1h").contains("No entries in this range"));
        assert!(site.page("/stream?key=s&from=soon").contains("“soon” is not a time"));
        assert_eq!(all_pages(site, "/stream?key=s", "groups", "More groups"), names);
        assert_eq!(
            all_pages(site, "/group?key=s&group=n000", "consumers", "More consumers"),
            names
        );
    });
}

#[test]
fn the_pages_say_what_is_stuck_and_with_whom() {
    Site::plain_and_packed(&["--test-controls", "yes"], |site| {
        site.client().run(
            "XRILL.CLOCK FREEZE 1700000000000
             XGROUP CREATE jobs workers 0 MKSTREAM
             XRILL.POLICY SET jobs workers ORDERBY user BACKOFF 1500 60000
             XRILL.RETENTION SET jobs MAXLEN 5000 ACKED
             XADD jobs * user a
             XADD jobs * user b
             XREADGROUP GROUP workers ann COUNT 1 STREAMS jobs >
             XRILL.CLOCK ADVANCE 30000
             XCLAIM jobs workers bob 0 1700000000000-0
             XGROUP CREATE mail senders 0 MKSTREAM
             XADD mail * to c
             XRILL.CLOCK ADVANCE 60000",
        );
        assert_eq!(
            rows(&site.page("/"), "waiting"),
            ["workers jobs bob 1 1 1m 30s", "senders mail not handed out yet 1 0 1m"]
        );
        let group = site.page("/group?key=jobs&group=workers");
        assert_eq!(rows(&group, "pending"), ["1700000000000-0 bob 1m 30s 1m 2"]);
        assert_eq!(rows(&group, "consumers"), ["ann 0 1m 30s 1m 30s", "bob 1 1m 1m"]);
        assert!(group.contains("<dt>Backoff</dt><dd>1s 500ms to 1m</dd>"), "{group}");
        assert!(site.page("/stream?key=jobs").contains("<dt>Max length</dt><dd>5,000</dd>"));
    });
}

#[test]
fn markup_and_binary_bytes_show_as_text_and_still_link() {
    Site::plain_and_packed(&[], |site| {
        let mut client = site.client();
        let name = &b"<img src=x>\"&\xff\n"[..];
        let commands: [&[&[u8]]; 4] = [
            &[b"XADD", name, b"1", name, name],
            &[b"XGROUP", b"CREATE", name, name, b"0"],
            &[b"XREADGROUP", b"GROUP", name, name, b"STREAMS", name, b">"],
            &[b"XADD", name, b"2", b"f", b"v"],
        ];
        commands.iter().for_each(|words| assert!(!client.call_args(words).is_error()));

        let overview = site.page("/");
        let links =
            between(&overview, "href=\".", "\"").into_iter().filter(|link| link.contains("key="));
        let pages: Vec<_> = links.map(|link| site.page(&link.replace("&amp;", "&"))).collect();
        assert_eq!(pages.len(), 3);
        for page in pages.iter().chain([&overview, &site.page("/?q=%3Cimg+src%3Dx%3E")]) {
            assert!(page.contains(r"&lt;img src=x&gt;&quot;&amp;\xff\x0a"));
            assert!(!page.contains("<img src=x"));
        }
    });
}

#[test]
fn a_huge_entry_is_clipped() {
    Site::plain_and_packed(&[], |site| {
        let fields = (0..1000).map(|index| format!(" f{index} {}", "v".repeat(2048)));
        site.client().run(&format!("XADD s *{}\nXADD s * f v", fields.collect::<String>()));
        let page = site.page("/stream?key=s");
        assert!(page.len() < 20_000);
        assert!(page.contains("… 2.0 KiB") && page.contains("and 976 more fields"));
    });
}

#[test]
fn bad_addresses_get_clear_errors() {
    Site::plain_and_packed(&[], |site| {
        site.client().run("XADD s 18446744073709551615-1 f v\nXADD s * f v\nSET text v");
        let overlong = format!("/stream?key={}", "k".repeat(5000));
        for (target, status) in [
            ("/stream?key=s", 200),
            ("/stream?key=absent", 404),
            ("/stream?key=text", 404),
            ("/stream?key=s&db=18446744073709551615", 404),
            ("/group?key=s&group=absent", 404),
            ("/absent", 404),
            ("/stream", 400),
            ("/stream?key=s&db=-1", 400),
            ("/letters?key=s&from=soon", 400),
            (&overlong, 400),
            ("/redrive?key=s", 405),
        ] {
            assert_eq!(site.get(target).status, status, "{target}");
        }
    });
}

#[test]
fn letters_are_listed_and_redriven() {
    Site::plain_and_packed(&["--appendonly", "yes", "--appendfsync", "always"], |site| {
        assert!(site.page("/dead-letters").contains("No dead letters"));
        let mut client = site.client();
        client.run(
            "SELECT 2
             XGROUP CREATE jobs workers 0 MKSTREAM
             XRILL.POLICY SET jobs workers MAXDELIVERIES 1 DEADLETTER dead",
        );
        assert!(site.page("/letters?db=2&key=dead").contains("No letters here"));
        client.run(
            "XADD jobs 1 n one
             XADD jobs 2 n two
             XADD jobs 3 n three
             XREADGROUP GROUP workers ann STREAMS jobs >
             XNACK jobs workers FAIL IDS 3 1 2 3",
        );
        assert_eq!(first_column(&site.page("/dead-letters"), "letters"), ["dead"]);
        let page = site.page("/letters?db=2&key=dead");
        assert!(rows(&page, "letters")[1].ends_with("workers of jobs 2-0 ann 1 n two Redrive"));

        let second = between(&page, "name=\"id\" value=\"", "\"")[1];
        let response = site.redrive(&[&site.own_origin()], &format!("db=2&key=dead&id={second}"));
        assert_eq!(response.status, 303);
        assert!(site.page(&response.header("location")[1..]).contains("Redrove 1 letter."));
        assert!(
            client.call("XREADGROUP GROUP workers bob STREAMS jobs >").to_string().contains("two")
        );

        assert_eq!(site.redrive(&[&site.own_origin()], "db=2&key=dead&id=junk").status, 400);
        let response = site.redrive(&[&site.own_origin()], "db=2&key=dead");
        assert!(response.header("location").ends_with("redriven=2&skipped=0"));
        assert_eq!(client.call("XLEN dead"), "0");
    });
}

#[test]
fn a_stream_holds_letters_if_only_its_first_entry_is_one() {
    Site::plain_and_packed(&[], |site| {
        let mut client = site.client();
        client.run(
            "XGROUP CREATE jobs workers 0 MKSTREAM
             XRILL.POLICY SET jobs workers MAXDELIVERIES 1 DEADLETTER dead
             XADD jobs 1 n one
             XREADGROUP GROUP workers ann STREAMS jobs >
             XNACK jobs workers FAIL IDS 1 1",
        );
        client.run(&"XADD dead * note seen\nXADD jobs * n more\n".repeat(3));
        assert_eq!(first_column(&site.page("/dead-letters"), "letters"), ["dead"]);
        assert!(site.page("/stream?key=dead").contains("This stream holds dead letters"));
        assert!(!site.page("/stream?key=jobs").contains("This stream holds dead letters"));
    });
}
