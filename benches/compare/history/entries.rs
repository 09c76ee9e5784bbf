//! Three kinds of entry, of which no two are alike. They are made as they are sent, from a seed.

use fastrand::Rng;

use crate::support::Process;
use crate::wire::drive;

const SYMBOLS: u32 = 10_000;
const CUSTOMERS: u32 = 1_000_000;
const PRODUCTS: u32 = 5000;
const SENSORS: usize = 100;
const START_SECONDS: u64 = 1_700_000_000;

const EVENTS: [&str; 4] = ["order.created", "order.paid", "order.shipped", "order.delivered"];
const PAYMENTS: [&str; 4] = ["card", "card", "paypal", "invoice"];
const PLACES: [(&str, &str, &str); 8] = [
    ("Berlin", "DE", "EUR"),
    ("Lyon", "FR", "EUR"),
    ("Madrid", "ES", "EUR"),
    ("Leeds", "GB", "GBP"),
    ("London", "GB", "GBP"),
    ("Austin", "US", "USD"),
    ("Chicago", "US", "USD"),
    ("Toronto", "CA", "CAD"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A symbol, a price, a volume and 16 random hex digits.
    Ticks,
    /// A type, a customer and about 290 bytes of JSON with a random UUID.
    Orders,
    /// A hundred sensors report in turn, each second. Their three values drift.
    Readings,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Ticks, Self::Orders, Self::Readings];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ticks => "ticks",
            Self::Orders => "JSON orders",
            Self::Readings => "readings",
        }
    }
}

/// A value under construction. `format!` would make the generator slower than the server.
#[derive(Default)]
struct Text(Vec<u8>);

impl Text {
    fn put(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    /// The last `width` digits of `number`.
    fn digits<const BASE: u64>(&mut self, mut number: u64, width: usize) -> &mut Self {
        let start = self.0.len();
        self.0.resize(start + width, 0);
        for digit in self.0[start..].iter_mut().rev() {
            *digit = b"0123456789abcdef"[(number % BASE) as usize];
            number /= BASE;
        }
        self
    }

    fn money(&mut self, cents: u32) -> &mut Self {
        self.number(cents / 100).put(".").digits::<10>(cents.into(), 2)
    }

    fn tenths(&mut self, tenths: u32) -> &mut Self {
        self.number(tenths / 10).put(".").number(tenths % 10)
    }

    fn uuid(&mut self, rng: &mut Rng) -> &mut Self {
        let (high, low) = (rng.u64(..), rng.u64(..));
        self.digits::<16>(high >> 32, 8).put("-").digits::<16>(high >> 16, 4);
        self.put("-4").digits::<16>(high, 3).put("-").digits::<16>(0x8000 | low >> 50, 4);
        self.put("-").digits::<16>(low, 12)
    }

    /// In a calendar of 28-day months, which is as hard to compress as the real one.
    fn timestamp(&mut self, ms: u64) -> &mut Self {
        let (seconds, days) = (ms / 1000, ms / 86_400_000);
        self.put("2026-").digits::<10>(1 + days / 28 % 12, 2).put("-");
        self.digits::<10>(1 + days % 28, 2).put("T").digits::<10>(seconds / 3600 % 24, 2).put(":");
        self.digits::<10>(seconds / 60 % 60, 2).put(":").digits::<10>(seconds % 60, 2);
        self.put(".").digits::<10>(ms, 3).put("Z")
    }
}

fn put_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'$');
    out.extend_from_slice(itoa::Buffer::new().format(bytes.len()).as_bytes());
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

/// Stream 0 is the one that the shared workloads read.
pub fn key(stream: usize) -> String {
    if stream == 0 { "ticks".to_owned() } else { format!("ticks:{stream}") }
}

pub struct Producer {
    kind: Kind,
    keys: Vec<String>,
    rng: Rng,
    values: [Text; 5],
    order_time_ms: u64,
    /// Each sensor's temperature, humidity and pressure, in tenths.
    sensors: [[u32; 3]; SENSORS],
    pub entries: usize,
    /// The bytes of all fields and values so far.
    pub payload: usize,
    /// The part of those that is JSON.
    pub json_bytes: usize,
}

impl Producer {
    /// Its entries go to `streams` streams in turn.
    pub fn new(kind: Kind, streams: usize) -> Self {
        let mut rng = Rng::with_seed(7);
        Self {
            kind,
            keys: (0..streams).map(key).collect(),
            sensors: [(); SENSORS]
                .map(|()| [rng.u32(150..300), rng.u32(300..700), rng.u32(9900..10_300)]),
            rng,
            values: Default::default(),
            order_time_ms: 0,
            entries: 0,
            payload: 0,
            json_bytes: 0,
        }
    }

    /// Adds entries over 50 connections with 32 in flight on each, as the `cpu` section does.
    pub fn add_until(&mut self, server: &Process, is_enough: impl Fn(&Self) -> bool) {
        drive(server, 50, usize::MAX, |_, out| {
            let mut requests = 0;
            while requests < 32 && !is_enough(self) {
                self.write_request(out);
                requests += 1;
            }
            requests
        });
    }

    fn write_request(&mut self, out: &mut Vec<u8>) {
        self.values.iter_mut().for_each(|value| value.0.clear());
        let fields = match self.kind {
            Kind::Ticks => self.tick(),
            Kind::Orders => self.order(),
            Kind::Readings => self.reading(),
        };
        out.push(b'*');
        out.extend_from_slice(itoa::Buffer::new().format(3 + 2 * fields.len()).as_bytes());
        out.extend_from_slice(b"\r\n$4\r\nXADD\r\n");
        put_bulk(out, self.keys[self.entries % self.keys.len()].as_bytes());
        out.extend_from_slice(b"$1\r\n*\r\n");
        for (field, value) in fields.iter().zip(&self.values) {
            put_bulk(out, field.as_bytes());
            put_bulk(out, &value.0);
            self.payload += field.len() + value.0.len();
        }
        self.entries += 1;
    }

    fn tick(&mut self) -> &'static [&'static str] {
        let ([symbol, price, volume, trade, _], rng) = (&mut self.values, &mut self.rng);
        let number = rng.u32(..SYMBOLS);
        symbol.0.extend([1, 26, 676, 17_576].map(|place| b'A' + (number / place % 26) as u8));
        price.money(rng.u32(1000..50_000));
        volume.number(rng.u32(1..10_000));
        trade.digits::<16>(rng.u64(..), 16);
        &["symbol", "price", "volume", "trade_id"]
    }

    fn order(&mut self) -> &'static [&'static str] {
        let ([event, customer, json, ..], rng) = (&mut self.values, &mut self.rng);
        let (city, country, currency) = PLACES[rng.usize(..PLACES.len())];
        self.order_time_ms += rng.u64(..200);
        event.put(EVENTS[rng.usize(..EVENTS.len())]);
        customer.put("c-").number(rng.u32(..CUSTOMERS));
        json.put(r#"{"order_id":""#).uuid(rng);
        json.put(r#"","created_at":""#).timestamp(self.order_time_ms).put(r#"","items":["#);
        let mut total = 0;
        for item in 0..rng.u32(1..=3) {
            // A product has one price.
            let (product, quantity) = (rng.u32(..PRODUCTS), rng.u32(1..=3));
            let cents = 499 + product * 37 % 200 * 100;
            total += cents * quantity;
            json.put(if item == 0 { "" } else { "," });
            json.put(r#"{"sku":"SKU-"#).digits::<10>(product.into(), 5);
            json.put(r#"","quantity":"#).number(quantity).put(r#","price":"#).money(cents).put("}");
        }
        json.put(r#"],"total":"#).money(total).put(r#","currency":""#).put(currency);
        json.put(r#"","payment":""#).put(PAYMENTS[rng.usize(..PAYMENTS.len())]);
        json.put(r#"","shipping":{"city":""#).put(city);
        json.put(r#"","country":""#).put(country).put(r#""}}"#);
        self.json_bytes += json.0.len();
        &["type", "customer", "order"]
    }

    fn reading(&mut self) -> &'static [&'static str] {
        let [sensor, time, measured @ ..] = &mut self.values;
        let number = self.entries % SENSORS;
        sensor.put("s-").digits::<10>(number as u64, 3);
        time.number(START_SECONDS + (self.entries / SENSORS) as u64);
        for (text, value) in measured.iter_mut().zip(&mut self.sensors[number]) {
            *value = (*value + self.rng.u32(..3)).saturating_sub(1);
            text.tenths(*value);
        }
        &["sensor", "time", "temperature", "humidity", "pressure"]
    }
}

/// Adds `entries` entries to one stream.
pub fn add(server: &Process, kind: Kind, entries: usize) -> Producer {
    let mut producer = Producer::new(kind, 1);
    producer.add_until(server, |producer| producer.entries == entries);
    producer
}
