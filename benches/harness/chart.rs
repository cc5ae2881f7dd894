//! The results as one SVG: a panel of bars for each case, and for what the base case costs.

use std::path::Path;

use maud::{Html, html};

use crate::meter::Spread;
use crate::standings::{Entry, Standings};

const COLUMNS: usize = 3;
const MARGIN: usize = 16;
const PANEL_WIDTH: usize = 300;
const HEADING_HEIGHT: usize = 44;
const ROW_HEIGHT: usize = 22;
const NAME_WIDTH: usize = 66;
const LONGEST_BAR: f64 = 160.0;
const MUTED: &str = "#57606a";

struct Panel<'a> {
    title: &'a str,
    unit: &'a str,
    bars: Vec<(&'a Entry, Spread)>,
}

pub fn write(all: &[Standings], path: &Path) {
    let panels = panels(all);
    let panel_height = HEADING_HEIGHT + ROW_HEIGHT * all[0].entries.len() + MARGIN;
    let width = 2 * MARGIN + PANEL_WIDTH * COLUMNS;
    let height = 2 * MARGIN + panel_height * panels.len().div_ceil(COLUMNS) + MARGIN;
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (width) " " (height) }
            width=(width) height=(height) font-family="sans-serif" font-size="12" fill="#1f2328" {
            title { "payonce beside its peers" }
            rect width="100%" height="100%" fill="white" {}
            @for (index, panel) in panels.iter().enumerate() {
                @let x = MARGIN + index % COLUMNS * PANEL_WIDTH;
                @let y = MARGIN + index / COLUMNS * panel_height;
                g transform={ "translate(" (x) " " (y) ")" } { (panel.draw()) }
            }
            text x=(MARGIN) y=(height - MARGIN) fill=(MUTED) {
                "Bars are medians of " (all[0].entries[0].runs.len())
                " runs, and lines their range. Each panel has its own scale, from zero."
            }
        }
    };
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, chart.into_string() + "\n").unwrap();
}

fn panels(all: &[Standings]) -> Vec<Panel<'_>> {
    let (mut speeds, mut costs) = (Vec::new(), Vec::new());
    for standings in all {
        let panel = |title, unit, figure: fn(&Entry) -> Spread| Panel {
            title,
            unit,
            bars: standings
                .entries
                .iter()
                .map(|it| (it, figure(it)))
                .collect(),
        };
        let case = standings.case;
        if case.fixed_rate.is_some() {
            costs.push(panel("p99 at a fixed rate", "ms; less is better", |it| {
                it.spread(|run| run.p99_ms)
            }));
        } else {
            speeds.push(panel(
                case.title,
                "commands a second; more is better",
                |it| it.spread(|run| run.per_second),
            ));
        }
        if case.name == "base" {
            costs.extend([
                panel("Worker CPU", "µs for each command; less is better", |it| {
                    it.spread(|run| run.cpu_us[0])
                }),
                panel("Peak memory", "MiB; less is better", |it| {
                    it.spread(|run| run.peak_mib)
                }),
                panel("Redis memory", "bytes for each key; less is better", |it| {
                    Spread::of([it.redis_bytes])
                }),
            ]);
        }
    }
    speeds.into_iter().chain(costs).collect()
}

impl Panel<'_> {
    fn draw(&self) -> Html {
        let largest = self.bars.iter().map(|(_, spread)| spread.range()[1]);
        let largest = largest.fold(0.0, f64::max);
        let length = |figure: f64| (figure / largest * LONGEST_BAR).round() as usize;
        html! {
            text y="14" font-size="14" font-weight="bold" { (self.title) }
            text y="32" fill=(MUTED) { (self.unit) }
            @for (row, (entry, spread)) in self.bars.iter().enumerate() {
                @let y = HEADING_HEIGHT + row * ROW_HEIGHT;
                @let [least, most] = spread.range().map(|figure| NAME_WIDTH + length(figure));
                @let colour = if entry.contestant.is_peer { "#afb8c1" } else { "#2f81f7" };
                text y=(y + 12) { (entry.contestant.name) }
                rect x=(NAME_WIDTH) y=(y) width=(length(spread.median)) height="16" fill=(colour) {}
                line x1=(least) x2=(most) y1=(y + 8) y2=(y + 8) stroke="#1f2328" {}
                text x=(most + 6) y=(y + 12) {
                    (format!("{:.*}", usize::from(spread.median < 100.0), spread.median))
                }
            }
        }
    }
}
