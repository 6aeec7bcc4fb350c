<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-01</article-id>
      <title-group>
        <article-title>Potassium citrate after lithotripsy for recurrent nephrolithiasis</article-title>
      </title-group>
      <abstract>
        <p>Nephrolithiasis often returns after lithotripsy. We compared potassium citrate with placebo in adults with hypercalciuria. Treatment reduced recurrence, hematuria and hydronephrosis, and caused little hyperkalemia.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Nephrolithiasis is a common cause of abdominal pain and hematuria [<xref ref-type="bibr" rid="ref1">1</xref>]. Stones that block the ureter produce hydronephrosis and may lead to pyelonephritis. Hypertension, diabetes and hyperparathyroidism all raise the risk. Lithotripsy clears most stones, but it does not correct the hypercalciuria that formed them [<xref ref-type="bibr" rid="ref2">2</xref>]. Repeated obstruction can end in chronic nephropathy.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We randomized 184 patients to potassium citrate or placebo for two years. All had undergone lithotripsy or ureteroscopy in the previous month. Patients with glomerulonephritis, hyperkalemia or a previous nephrectomy were excluded. Ultrasonography was repeated every six months by a radiologist who did not know the allocation. Serum creatinine, calcium and potassium were measured at each visit. The primary outcome was a new stone of at least 3 mm. Patients were told to drink enough water to keep the urine pale. Stones that were passed were collected and analyzed.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Nephrolithiasis recurred in 14 patients given citrate and in 31 given placebo (p = 0.004). Hematuria and dysuria were also less frequent with treatment. Hydronephrosis developed in two and nine patients, respectively. One patient in the placebo group needed a nephrostomy for pyelonephritis with bacteremia. Creatinine did not differ between the groups. Mild gastritis and diarrhea were the commonest adverse events, and three patients stopped treatment because of dyspepsia. Hyperkalemia occurred once and resolved without admission.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Citrate roughly halved the recurrence of nephrolithiasis in this cohort. The benefit was largest in patients with hypertension, although that subgroup was small. Ultrasonography misses some stones that tomography would find, so recurrence may be underestimated in both groups [<xref ref-type="bibr" rid="ref3">3</xref>]. We did not study children or patients with advanced nephropathy. Gastrointestinal symptoms limited adherence, and a slow-release tablet might be better tolerated. Longer follow-up is needed to learn whether fewer stones mean fewer operations.</p>
    </sec>
  </body>
  <back>
    <ref-list>
      <ref id="ref1"><mixed-citation>Invented reference 1.</mixed-citation></ref>
      <ref id="ref2"><mixed-citation>Invented reference 2.</mixed-citation></ref>
      <ref id="ref3"><mixed-citation>Invented reference 3.</mixed-citation></ref>
    </ref-list>
  </back>
</article>
