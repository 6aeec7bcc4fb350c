<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-02</article-id>
      <title-group>
        <article-title>Metformin and peripheral neuropathy in type 2 diabetes</article-title>
      </title-group>
      <abstract>
        <p>Peripheral neuropathy is a disabling complication of diabetes. In a prospective cohort, long use of metformin was associated with vitamin deficiency, anemia and paresthesia, independently of hyperglycemia.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Chronic hyperglycemia damages small vessels and causes retinopathy, nephropathy and neuropathy [<xref ref-type="bibr" rid="ref1">1</xref>]. Patients with neuropathy report paresthesia, neuralgia and loss of balance. Metformin lowers glucose without much hypoglycemia, but it reduces the absorption of cobalamin. That deficiency can itself cause polyneuropathy and macrocytic anemia [<xref ref-type="bibr" rid="ref2">2</xref>]. The two causes are hard to separate at the bedside.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We followed 412 adults with diabetes for four years. A neurologist examined each patient yearly, and electromyography was performed when symptoms appeared. Hemoglobin, creatinine, cholesterol and cobalamin were measured every six months. Retinopathy was graded by ophthalmoscopy. We excluded patients with hypothyroidism, a previous gastrectomy or recent chemotherapy. Models were adjusted for age, hypertension and hyperlipidemia. Tendon reflexes and the sense of vibration were tested in both feet. Doses were taken from pharmacy records.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Neuropathy developed in 96 patients. The risk rose with the cumulative dose of metformin (hazard ratio 1.4 per five years). Patients with neuropathy had more anemia and more albuminuria than the others. Neuralgia was the first symptom in one third, and paresthesia in most of the rest. Severe hypoglycemia was rare and occurred only with insulin. Retinopathy tracked hyperglycemia but was unrelated to metformin. Four patients developed osteomyelitis beneath a foot ulcer, and one required amputation.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Some neuropathy that is blamed on hyperglycemia may be due to a treatable deficiency. Our study was observational, and patients who take metformin for longer have also had diabetes for longer. Electromyography was not done in those without symptoms, so early disease was probably missed [<xref ref-type="bibr" rid="ref3">3</xref>]. Atrophic gastritis, which also lowers cobalamin, was not sought by endoscopy. Yearly measurement is cheap and seems reasonable in patients with anemia. A randomized trial of supplementation would settle the question.</p>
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
