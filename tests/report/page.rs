use payonce::audit::report::Report;
use serde_json::json;

use crate::browser::ask;
use crate::samples::{awkward, awkward_report, failed, incomplete, passed, points};

#[test]
#[ignore = "needs Chromium: run make test-all"]
fn awkward_text_stays_text_and_fits_a_phone() {
    let seen = ask(
        "awkward",
        &awkward_report(),
        "{
            keys: texts('.finding dd:first-of-type'),
            details: texts('.finding p'),
            references: texts('article:not(.finding) h3'),
            gaps: texts('#gaps li'),
            active: all('script, img, iframe, link, object, form, [src], [onerror], bdi *').length,
            title: page.title,
            hidden: /[\\u202e\\u001b]/.test(page.body.textContent),
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        }",
    );
    let shown: Vec<_> = awkward().into_iter().map(|(_, shown)| shown).collect();
    let expected = json!({
        "keys": shown, "details": shown, "references": shown, "gaps": shown,
        "active": 0, "title": "Payment reconciliation: fail", "hidden": false, "overflow": 0,
    });
    assert_eq!(seen, expected);
}

#[test]
#[ignore = "needs Chromium: run make test-all"]
fn the_policy_admits_the_style_and_no_script() {
    let seen = ask(
        "pass",
        &passed(),
        "(() => {
            const script = page.createElement('script');
            script.textContent = 'document.title = `ran`';
            page.body.append(script);
            return [page.title, texts('.stamp, h1'), texts('tbody tr:last-child td')[3]];
        })()",
    );
    // It is the style that puts the stamp in capitals.
    let verdict = ["PASS", "Nobody was charged twice."];
    assert_eq!(
        seen,
        json!([
            "Payment reconciliation: pass",
            verdict,
            "168,915.50 USD\ncount: 8,450"
        ])
    );
}

#[test]
#[ignore = "needs Chromium: run make test-all"]
fn the_chart_draws_any_number_of_points_to_scale() {
    for count in [0, 1, 100] {
        let mut report: Report = incomplete();
        report.timeline.points = points(count);
        let seen = ask(
            &format!("incomplete-{count}"),
            &report,
            "all('.chart g').map(bar => {
                const [charges, duplicates] = [...bar.querySelectorAll('rect')].map(part => part.getBBox());
                const box = bar.getBoundingClientRect(), chart = bar.parentNode.getBoundingClientRect();
                const inside = box.width > 0 && box.top >= chart.top && box.right <= chart.right;
                return inside && duplicates.height / charges.height;
            })",
        );
        let ratios: Vec<f64> = serde_json::from_value(seen).unwrap();
        assert_eq!(ratios.len() as u64, count);
        for (ratio, point) in ratios.into_iter().zip(points(count)) {
            assert!((ratio - point.duplicates as f64 / point.charges as f64).abs() < 0.01);
        }
    }
}

#[test]
#[ignore = "needs Chromium: run make test-all"]
fn a_long_list_is_cut_and_says_so() {
    let report = failed((0..1200).map(|number| format!("order-{number}")));
    let seen = ask(
        "fail",
        &report,
        "[all('.finding').length, ...texts('h1, #findings .note')]",
    );
    assert_eq!(seen[0], 1000);
    assert_eq!(seen[1], "1,200 payments were charged more than once.");
    assert!(seen[2].as_str().unwrap().contains("first 1,000 of 1,200"));
}
