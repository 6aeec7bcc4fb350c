<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-06</article-id>
      <title-group>
        <article-title>Physiotherapy or arthroscopy for osteoarthritis of the knee</article-title>
      </title-group>
      <abstract>
        <p>We compared physiotherapy with arthroscopy in adults with osteoarthritis and a torn meniscus. Arthralgia improved equally in both groups, and surgery did not delay arthroplasty.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Osteoarthritis is the commonest form of arthritis [<xref ref-type="bibr" rid="ref1">1</xref>]. Chondrocytes fail to repair the cartilage, the bone beneath it thickens, and osteophytes grow at the margins. Episodes of synovitis cause swelling and arthralgia. Arthroscopy with meniscectomy is often offered before arthroplasty, although the evidence for it is weak [<xref ref-type="bibr" rid="ref2">2</xref>]. Long use of analgesics carries risks of gastritis and nephropathy.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We randomized 198 patients to twelve weeks of physiotherapy or to arthroscopy under spinal anesthesia. Radiography confirmed osteoarthritis in every case. Patients with rheumatoid arthritis, osteomyelitis or severe osteoporosis were excluded. Pain and walking distance were recorded at three, twelve and twenty-four months. Synovitis was graded by ultrasonography. Both groups could take oral analgesics, and injections of corticosteroid were counted. A physiotherapist supervised two sessions each week. Heparin was given after surgery to those at risk of thrombosis.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Pain fell by a similar amount in the two groups (difference 0.2 points; p = 0.61). Synovitis persisted in about one quarter of patients. Postoperative complications included two cases of venous thrombosis, one hematoma and one of cellulitis. Physiotherapy caused only transient myalgia and tendinitis. Fourteen patients in the surgical group and twelve in the other went on to arthroplasty. Obesity, diabetes and hypertension were each associated with a poorer result. Analgesia was needed less often by those who kept exercising.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Arthroscopy gave no advantage over physiotherapy in osteoarthritis. Patients knew their treatment, which would be expected to favor surgery [<xref ref-type="bibr" rid="ref3">3</xref>]. One in five of those assigned to physiotherapy later asked for an operation, and they did no better than the rest. Radiography showed the same loss of cartilage in both groups. Thrombosis is uncommon after arthroscopy, but it is hard to justify when there is no benefit. Exercise should be tried first.</p>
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
