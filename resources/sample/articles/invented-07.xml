<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-07</article-id>
      <title-group>
        <article-title>Corticosteroids for pneumonia in patients with bronchiectasis</article-title>
      </title-group>
      <abstract>
        <p>Pneumonia is frequent in bronchiectasis. A short course of corticosteroid, added to antibiotics, relieved dyspnea and hypoxemia sooner than placebo, at the cost of more hyperglycemia.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Bronchiectasis is a permanent widening of the airways that follows repeated infection [<xref ref-type="bibr" rid="ref1">1</xref>]. Patients have chronic bronchitis, dyspnea and occasional hemoptysis. Pneumonia in such lungs clears slowly, and the inflammation leaves further fibrosis. Corticosteroids suppress the release of cytokines and might limit this damage [<xref ref-type="bibr" rid="ref2">2</xref>]. They may also cause hyperglycemia, myopathy and osteoporosis.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We randomized 164 adults with pneumonia on radiography to prednisolone or placebo for five days. Bronchiectasis had been confirmed by tomography. All received intravenous antibiotics and chest physiotherapy. Bronchoscopy was performed when sputum could not be obtained. Patients with neutropenia, tuberculosis or bronchial carcinoma were excluded. The primary outcome was the time until fever, tachycardia, tachypnea and hypoxemia had all resolved. Glucose was measured four times daily. Leukocytes and creatinine were measured on admission and on the fifth day.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Recovery took three days with the corticosteroid and five with placebo. Dyspnea improved sooner, although leukocytosis lasted longer. Streptococcus and Pseudomonas were the organisms most often grown, and nine patients had bacteremia. Hyperglycemia needing insulin occurred in 17 treated patients and in six controls. Two patients required thoracentesis, and one developed a pneumothorax afterwards. Hypotension and arrhythmia were rare. Spirometry at three months showed no difference between the groups.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>A brief course of corticosteroid hastened recovery from pneumonia. It did not preserve lung function or prevent the next infection [<xref ref-type="bibr" rid="ref3">3</xref>]. Hyperglycemia was mostly confined to patients with diabetes and ended when the drug was stopped. We saw no gastrointestinal hemorrhage, but the trial was too small to exclude it. Patients who are treated several times a year might still develop osteoporosis. Bronchoscopy seldom changed the choice of antibiotics and could be used more sparingly.</p>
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
