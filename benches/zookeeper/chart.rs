//! The ratios as bars.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const ROW_HEIGHT: u32 = 20;
const AHEAD: RGBColor = RGBColor(0x3b, 0x7a, 0x57);
const BEHIND: RGBColor = RGBColor(0xb5, 0x48, 0x2a);

pub fn draw(ratios: &[(&str, f64)], file: &Path) -> Result<(), Box<dyn Error>> {
    let page =
        SVGBackend::new(file, (900, 90 + ROW_HEIGHT * ratios.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let [least, most] =
        [f64::min, f64::max].map(|pick| ratios.iter().map(|row| row.1).fold(1.0, pick));
    let (shown, mut ticks) =
        (0.9 * least..1.5 * most, vec![0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0]);
    ticks.retain(|tick| shown.contains(tick));
    let mut chart = ChartBuilder::on(&page)
        .caption("How many times better treering is than ZooKeeper", ("sans-serif", 22))
        .margin(12)
        .margin_left(350)
        .x_label_area_size(24)
        .build_cartesian_2d(shown.log_scale().with_key_points(ticks), ratios.len() as f64..0.0)?;
    let font = TextStyle::from(("sans-serif", 15));
    let label = |ratio: &f64| format!("{ratio}×");
    chart
        .configure_mesh()
        .disable_y_mesh()
        .label_style(font.clone())
        .x_label_formatter(&label)
        .draw()?;
    for (row, &(name, ratio)) in ratios.iter().enumerate() {
        let (middle, colour) = (row as f64 + 0.5, if ratio >= 1.0 { AHEAD } else { BEHIND });
        let bar = [(1.0, middle - 0.35), (ratio, middle + 0.35)];
        chart.draw_series([Rectangle::new(bar, colour.filled())])?;
        let (end, y) = chart.backend_coord(&(ratio.max(1.0), middle));
        let aligned = |side| font.pos(Pos::new(side, VPos::Center));
        page.draw_text(name, &aligned(HPos::Right), (342, y))?;
        page.draw_text(&format!("{ratio:.1}×"), &aligned(HPos::Left), (end + 5, y))?;
    }
    Ok(page.present()?)
}
