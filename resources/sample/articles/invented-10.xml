<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-10</article-id>
      <title-group>
        <article-title>Hypocalcemia after thyroidectomy for hyperthyroidism</article-title>
      </title-group>
      <abstract>
        <p>Hypocalcemia is the commonest complication of thyroidectomy. Calcium given before surgery reduced postoperative paresthesia and shortened the stay of patients with hyperthyroidism.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Hyperthyroidism causes tachycardia, weight loss and osteoporosis [<xref ref-type="bibr" rid="ref1">1</xref>]. When drugs fail or cause neutropenia, thyroidectomy offers a lasting cure. The operation may injure the parathyroid glands, and the depleted skeleton then takes up calcium rapidly. The resulting hypocalcemia produces paresthesia, cramps and sometimes arrhythmia [<xref ref-type="bibr" rid="ref2">2</xref>]. All patients need lifelong treatment for hypothyroidism afterwards.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We randomized 142 adults to calcium with calcitriol or to placebo for two weeks before surgery. Ultrasonography was performed in all, with a biopsy of any suspicious nodule. Patients with carcinoma, hyperparathyroidism or previous nephrolithiasis were excluded. Laryngoscopy was done before anesthesia and again on the first postoperative day. Calcium, magnesium and creatinine were measured twice daily. An electrocardiogram was recorded whenever symptoms appeared. Every gland was weighed and sent for histology. The primary outcome was hypocalcemia within two days of surgery.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Hypocalcemia developed in 13 treated patients and in 29 controls (p = 0.003). Paresthesia was less frequent with treatment, and only controls needed intravenous calcium. Two patients returned to the operating room with a hematoma. Dysphagia and dysphonia were common in the first week but seldom lasted. One patient had atrial fibrillation and another had bradycardia. Histology showed hyperplasia in most glands, thyroiditis in eleven and a small adenoma in six. Nobody developed hypercalcemia.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>A cheap supplement prevented about half of the hypocalcemia that follows thyroidectomy. It cannot prevent permanent hypoparathyroidism, which depends on surgical technique [<xref ref-type="bibr" rid="ref3">3</xref>]. Hypercalciuria is a possible harm of longer courses, and we did not look for silent nephrolithiasis. The trial took place in one hospital with experienced surgeons. Patients with osteoporosis seemed to benefit most, but this finding needs confirmation. Endocrinologists could start the supplement when they refer a patient for surgery.</p>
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
