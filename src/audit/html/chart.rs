//! Stacked bars over time. Widths are percentages, so the labels keep their size on a phone.

use indicatif::HumanCount;
use maud::{Html, html};

use crate::audit::report::{Point, Timeline};
use crate::audit::wording::{counted, moment};

const TOP_PIXELS: f64 = 28.0;
const BASE_PIXELS: f64 = 188.0;
const MOST_GRID_STEPS: u64 = 4;
const MOST_TIME_LABELS: usize = 4;
const WIDEST_BAR_PERCENT: f64 = 12.0;

pub fn render(timeline: &Timeline) -> Html {
    let points = &timeline.points;
    let heights = points.iter().map(|point| point.charges + point.duplicates);
    let Some(tallest) = heights.max() else {
        return html! { p { "There is nothing to chart in this range." } };
    };
    let grid_step = grid_step(tallest);
    let grid_steps = tallest.div_ceil(grid_step).max(1);
    let pixels_each = (BASE_PIXELS - TOP_PIXELS) / (grid_steps * grid_step) as f64;
    let slot_percent = 100.0 / points.len() as f64;
    let bar_percent = (slot_percent * 0.75).min(WIDEST_BAR_PERCENT);
    let middle = |index: usize| (index as f64 + 0.5) * slot_percent;
    let step = match timeline.step_seconds {
        seconds @ 86_400.. => counted(seconds / 86_400, "day", "days"),
        seconds @ 3600.. => counted(seconds / 3600, "hour", "hours"),
        seconds @ 60.. => counted(seconds / 60, "minute", "minutes"),
        seconds => counted(seconds, "second", "seconds"),
    };
    html! {
        figure {
            p.legend {
                (swatch("charges")) "Charges" (swatch("duplicates")) "Duplicates stopped"
            }
            svg.chart width="100%" height="228" role="img" aria-label="Charges and duplicates stopped over time" {
                text x="-8" y="12" text-anchor="end" { "Count" }
                @for count in (0..=grid_steps).map(|line| line * grid_step) {
                    @let y = BASE_PIXELS - count as f64 * pixels_each;
                    line.grid x1="0" x2="100%" y1=(pixels(y)) y2=(pixels(y)) {}
                    text x="-8" y=(pixels(y + 4.0)) text-anchor="end" { (HumanCount(count)) }
                }
                @for (index, point) in points.iter().enumerate() {
                    (bar(point, middle(index) - bar_percent / 2.0, bar_percent, pixels_each))
                }
                line.axis x1="0" x2="0" y1=(TOP_PIXELS) y2=(BASE_PIXELS) {}
                line.axis x1="0" x2="100%" y1=(BASE_PIXELS) y2=(BASE_PIXELS) {}
                @for (index, point) in points.iter().enumerate().step_by(points.len().div_ceil(MOST_TIME_LABELS)) {
                    (time_label(point, &percent(middle(index)), timeline.step_seconds))
                }
            }
            figcaption.note { "By when the commands reached Kafka, in UTC. Each bar covers " (step) "." }
        }
    }
}

/// The smallest of 1, 2, 5, 10, 20 and so on that reaches the tallest bar in a few steps.
fn grid_step(tallest: u64) -> u64 {
    let least = tallest.div_ceil(MOST_GRID_STEPS).max(1);
    let power = 10_u64.pow(least.ilog10());
    let mut round = [1, 2, 5].into_iter().map(|factor| factor * power);
    round.find(|step| *step >= least).unwrap_or(10 * power)
}

fn bar(point: &Point, left_percent: f64, width_percent: f64, pixels_each: f64) -> Html {
    // One among millions still shows.
    let height = |count: u64| (count as f64 * pixels_each).max(count.min(1) as f64);
    let (charges, duplicates) = (height(point.charges), height(point.duplicates));
    let parts = [
        ("charges", charges, charges),
        ("duplicates", duplicates, charges + duplicates),
    ];
    html! {
        g {
            title {
                (moment(point.from)) ": " (counted(point.charges, "charge", "charges")) ", "
                (counted(point.duplicates, "duplicate", "duplicates"))
            }
            @for (class, height, top) in parts {
                @if height > 0.0 {
                    rect class=(class) x=(percent(left_percent)) width=(percent(width_percent))
                        y=(pixels(BASE_PIXELS - top)) height=(pixels(height)) {}
                }
            }
        }
    }
}

fn time_label(point: &Point, x: &str, step_seconds: u64) -> Html {
    let formats: &[&str] = match step_seconds {
        ..60 => &["%H:%M:%S", "%b %-d"],
        60..86_400 => &["%H:%M", "%b %-d"],
        _ => &["%b %-d", "%Y"],
    };
    html! {
        line.axis x1=(x) x2=(x) y1=(BASE_PIXELS) y2=(BASE_PIXELS + 5.0) {}
        @for (format, drop_pixels) in formats.iter().zip([18.0, 32.0]) {
            text x=(x) y=(BASE_PIXELS + drop_pixels) text-anchor="middle" { (point.from.strftime(format)) }
        }
    }
}

fn swatch(class: &str) -> Html {
    html! { svg width="12" height="12" aria-hidden="true" { rect class=(class) width="12" height="12" {} } }
}

fn pixels(value: f64) -> String {
    format!("{value:.1}")
}

fn percent(value: f64) -> String {
    format!("{value:.2}%")
}
