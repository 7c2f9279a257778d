"""The report's style sheet. It follows the reader's choice of light or dark."""

STYLE = """
:root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#111827;--faint:#5f6b7c;--rule:#e5e7eb;
--train:#2563eb;--held:#ea580c;--tint:#2563eb24}
@media(prefers-color-scheme:dark){:root{--page:#0e1117;--card:#171c26;--ink:#e8ebf0;--faint:#97a3b6;--rule:#2a3140;
--train:#6ea3ff;--held:#fb923c;--tint:#6ea3ff33}}
*{box-sizing:border-box;margin:0}
body{background:var(--page);color:var(--ink);font:14px/1.5 Inter,system-ui,sans-serif}
main{max-width:1160px;margin:auto;padding:36px 24px}
h1{font-size:30px;line-height:1.25;letter-spacing:-.02em;margin-bottom:4px}
h2{font-size:18px;letter-spacing:-.01em}
h3{font-size:14px;font-weight:600;margin-bottom:8px}
h1,h3,p,footer{overflow-wrap:anywhere}
p,footer,figcaption,summary{color:var(--faint)}
section,footer{margin-top:32px}
section>p{margin-bottom:12px}
footer{font-size:12px}
.brand{color:var(--train);font-size:12px;font-weight:700;letter-spacing:.08em;text-transform:uppercase}
.card{background:var(--card);border:1px solid var(--rule);border-radius:12px;padding:16px;min-width:0;
break-inside:avoid}
.tiles,.charts,.pair,.gallery{display:grid;gap:14px}
.tiles{grid-template-columns:repeat(auto-fit,minmax(150px,1fr));margin-top:20px;color:var(--faint)}
.tiles strong{display:block;font-size:28px;line-height:1.25;letter-spacing:-.02em;color:var(--ink)}
.tiles small{display:block;font-size:12px}
.tiles :first-child strong{color:var(--train)}
.charts{grid-template-columns:repeat(auto-fit,minmax(min(255px,100%),1fr))}
.charts>*{max-width:560px}
.charts h3{float:left;margin-right:12px}
.pair{grid-template-columns:repeat(auto-fit,minmax(min(460px,100%),1fr))}
.legend{display:flex;gap:12px;justify-content:end;min-height:21px;font-size:12px;line-height:21px;color:var(--faint)}
.legend span::before{content:"";display:inline-block;width:8px;height:8px;margin-right:5px;border-radius:4px;
background:var(--series)}
.train{--series:var(--train)}
.held{--series:var(--held)}
svg{display:block;clear:both;width:100%;overflow:visible}
svg text{fill:var(--faint);font-size:10.5px}
polyline,path{fill:none;stroke:var(--series);stroke-width:1.8;stroke-linejoin:round;stroke-linecap:round}
.dots{stroke-width:5}
.cloud{stroke-width:4;opacity:.6}
.rule{stroke:var(--rule);stroke-width:1}
.guide{stroke:var(--faint);stroke-width:1;stroke-dasharray:3 4}
.scroll{overflow-x:auto}
table{width:100%;border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}
th,td{padding:7px 10px;text-align:right;white-space:nowrap;max-width:260px;overflow:hidden;text-overflow:ellipsis}
th{color:var(--faint);font-weight:500}
td{border-top:1px solid var(--rule)}
tr>:first-child{text-align:left}
.bar{width:26%;background:linear-gradient(90deg,var(--tint) var(--share),transparent 0) center/100% 62% no-repeat}
.grid{border-collapse:separate;border-spacing:2px;font-size:11.5px;table-layout:fixed;min-width:420px}
.grid th,.grid td{padding:0;text-align:center}
.grid tr>:first-child{width:92px;padding-right:8px;text-align:right}
.grid td{height:28px;border:0;border-radius:5px;background:var(--page);text-overflow:clip}
.grid th[scope=col]{vertical-align:bottom;padding-bottom:4px}
.grid.wide span{display:inline-block;writing-mode:vertical-rl;rotate:180deg;max-height:84px;overflow:hidden;
text-overflow:ellipsis}
.grid:not(.wide) td{height:72px;font-size:16px}
.map{max-width:400px;margin:0 auto 12px;text-align:center;font-size:12px}
.map img{width:100%;background:var(--page)}
summary{cursor:pointer;padding:8px 10px}
.gallery{grid-template-columns:repeat(auto-fill,minmax(120px,1fr))}
.gallery img{display:block;width:100%;aspect-ratio:1;object-fit:contain;border-radius:10px;background:var(--rule);
margin-bottom:5px}
.sheets img{display:block;width:100%}
.sheets figure{margin:0 0 8px}
.pixels{image-rendering:pixelated}
.gallery figcaption>*{display:block;font:500 12px/1.4 Inter,system-ui,sans-serif;white-space:nowrap;overflow:hidden;
text-overflow:ellipsis}
.gallery b{color:var(--ink)}
.gallery i{color:var(--held)}
.gallery figcaption small{font-size:11px;font-weight:400}
pre{font:12.5px/1.55 ui-monospace,Menlo,Consolas,monospace;white-space:pre-wrap;overflow-wrap:anywhere}
"""
