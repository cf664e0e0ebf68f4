#pragma once

#include "tools/common/page/html.hpp"

namespace btl_rdma::tools::page {

// The shades s0 to s7 differ in lightness, so that they can be told apart without colour.
inline constexpr Literal kStyle = R"(
:root { color-scheme: light dark; --page: #fff; --ink: #1b2028; --faint: #586170; --line: #d8dde4; --tile: #f4f6f9;
  --good: #17703a; --warning: #8a5a00; --bad: #c01c28; --bar: #3b7fc0;
  --s0: #d3e5f5; --s1: #b3d2ec; --s2: #8dbbe0; --s3: #65a0d2; --s4: #3576b4; --s5: #245e9d; --s6: #154680; --s7: #092c5a }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #14171c; --ink: #e6e9ee; --faint: #9fa8b6; --line: #343b46; --tile: #1d2229;
    --good: #62c985; --warning: #e6b450; --bad: #ff7b72; --bar: #5b9fdc;
    --s0: #203a57; --s1: #264c75; --s2: #2c5f93; --s3: #3372ae; --s4: #5b9bd3; --s5: #80b6e3; --s6: #aad0f0; --s7: #d9ebfb } }
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif }
main { max-width: 1200px; margin: auto; padding: 24px 24px 48px; overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 0 0 14px }
h2 { font-size: 18px; margin: 32px 0 10px; padding-bottom: 4px; border-bottom: 1px solid var(--line) }
p { margin: 6px 0 }
.note { color: var(--faint); font-size: 14px }
summary { cursor: pointer; color: var(--faint); margin: 8px 0 }
.good { --tone: var(--good) } .plain { --tone: var(--faint) } .warning { --tone: var(--warning) } .bad { --tone: var(--bad) }
.badge { color: var(--tone); border: 1px solid; border-radius: 4px; padding: 0 7px; font-size: 13px; font-weight: 600;
  white-space: nowrap; text-align: center }
.findings { list-style: none; margin: 0; padding: 0 }
.findings li { display: grid; grid-template-columns: minmax(80px, max-content) 1fr; gap: 12px; align-items: baseline;
  margin: 8px 0; padding: 4px 12px; background: var(--tile); border-left: 4px solid var(--tone) }
.facts { display: flex; flex-wrap: wrap; gap: 8px; margin: 0 }
.facts div { background: var(--tile); border-radius: 6px; padding: 8px 14px }
dt { color: var(--faint); font-size: 13px } dd { margin: 0; font-size: 17px; font-weight: 600 }
.wide { overflow-x: auto; overflow-wrap: break-word }
.list { border-collapse: collapse; font-size: 14px; margin: 8px 0 }
.list th, .list td { text-align: left; vertical-align: top; padding: 4px 24px 4px 0; border-bottom: 1px solid var(--line);
  max-width: 480px }
.list th { color: var(--faint); font-weight: 600 }
.list .number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.bars { display: grid; grid-template-columns: fit-content(30%) minmax(60px, 560px) auto; gap: 4px 12px;
  align-items: center; font-size: 14px; margin: 8px 0 }
.bars i { display: block; height: 14px; min-width: 2px; background: var(--bar); border-radius: 2px }
.s0 { --shade: var(--s0) } .s1 { --shade: var(--s1) } .s2 { --shade: var(--s2) } .s3 { --shade: var(--s3) }
.s4 { --shade: var(--s4) } .s5 { --shade: var(--s5) } .s6 { --shade: var(--s6) } .s7 { --shade: var(--s7) }
.marked { --shade: var(--bad) }
.heat { border-spacing: 2px; font-size: 13px }
.heat th { font-weight: 600; padding: 4px 8px; max-width: 180px }
.heat td { background: var(--shade, var(--tile)); text-align: center; padding: 12px 8px; min-width: 76px; white-space: nowrap }
.heat :is(.s4, .s5, .s6, .s7, .marked) { color: var(--page) }
.heat th:first-child { text-align: right } .heat .note { font-weight: 400; white-space: nowrap }
.legend { display: flex; flex-wrap: wrap; gap: 4px 14px; font-size: 13px; margin: 8px 0 }
.legend i { display: inline-block; width: 14px; height: 14px; margin-right: 5px; vertical-align: -2px; background: var(--shade) }
svg { display: block; max-width: 100%; height: auto; font-size: 12px }
svg text { fill: var(--ink) } svg .ground { fill: var(--tile) } svg .rule { stroke: var(--line) }
svg .cells path { stroke: var(--shade); shape-rendering: crispEdges }
svg .cross { stroke: var(--bad); stroke-width: 2px; vector-effect: non-scaling-stroke; pointer-events: none }
svg .span { fill: var(--bad) } svg .span.open { fill-opacity: .35; stroke: var(--bad); stroke-dasharray: 3 2 }
.readout { position: sticky; top: 0; background: var(--page); margin: 0; padding: 4px 0; white-space: nowrap; overflow: hidden }
)";

}  // namespace btl_rdma::tools::page
