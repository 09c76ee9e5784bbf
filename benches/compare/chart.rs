//! Draws CPU per entry as bars, each workload scaled to its slowest server.

use maud::html;

const SERIES: [(&str, &str); 4] =
    [("xrill", "#0f766e"), ("Redis", "#c2410c"), ("Valkey", "#6d5bd0"), ("floor", "#9ca3af")];
const TOP: usize = 56;
const GROUP_HEIGHT: usize = 76;
const BAR_STEP: usize = 16;
const LEFT: f64 = 240.0;
const LONGEST_BAR: f64 = 400.0;

pub fn draw(workloads: &[(&str, [f64; 4])]) -> String {
    let height = TOP + workloads.len() * GROUP_HEIGHT;
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 760 " (height) } font-family="sans-serif" font-size="12" fill="#1f2937" {
            rect width="760" height=(height) fill="#fff" {}
            text x="16" y="28" font-size="15" font-weight="bold" { "Server CPU per entry (shorter is better; each workload has its own scale)" }
            @for (group, (name, costs)) in workloads.iter().enumerate() {
                @let top = TOP + group * GROUP_HEIGHT;
                @let slowest = costs.iter().copied().fold(0.0, f64::max);
                text x="16" y=(top + 35) font-size="13" { (name) }
                @for (index, ((series, colour), cost)) in SERIES.iter().zip(costs).enumerate() {
                    @let (y, width) = (top + index * BAR_STEP, (cost / slowest * LONGEST_BAR).round());
                    rect x=(LEFT) y=(y) width=(width) height="13" fill=(colour) {}
                    text x=(LEFT + width + 6.0) y=(y + 11) { (series) " " (cost.round()) " ns" }
                }
            }
        }
    };
    chart.into_string() + "\n"
}
