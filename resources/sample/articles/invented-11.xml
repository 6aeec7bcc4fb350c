<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-11</article-id>
      <title-group>
        <article-title>Endoscopy for anemia in older adults with dyspepsia</article-title>
      </title-group>
      <abstract>
        <p>Anemia in older adults often has a gastrointestinal cause. Combined gastroscopy and colonoscopy found gastritis, esophagitis or adenocarcinoma in most patients, and symptoms were a poor guide to the site.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Slow gastrointestinal hemorrhage drains the body of iron and leads to microcytic anemia [<xref ref-type="bibr" rid="ref1">1</xref>]. Patients notice fatigue, dyspnea or tachycardia long before they see blood. Gastritis, esophagitis and diverticulosis are frequent causes, but carcinoma must be excluded. Anticoagulation and analgesics taken for arthritis make bleeding more likely [<xref ref-type="bibr" rid="ref2">2</xref>]. It is unclear whether dyspepsia should decide which test comes first.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>We enrolled 327 patients over the age of sixty with low hemoglobin and ferritin. Each had gastroscopy and colonoscopy in one session, with a biopsy of the stomach and duodenum. We excluded those with hematuria, leukemia, cirrhosis or a previous gastrectomy. Dysphagia, dyspepsia and diarrhea were recorded beforehand. A gastroenterologist judged whether each lesion could explain the anemia. Hemoglobin was measured again after six months. Anticoagulation was stopped three days before endoscopy. Tomography was arranged whenever a biopsy suggested carcinoma.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Endoscopy found a likely cause in 214 patients. Gastritis was the commonest, followed by esophagitis, adenoma and colitis. Histology showed adenocarcinoma in 29 patients, of whom six already had metastasis on tomography. Dyspepsia was as frequent with colonic lesions as with gastric ones. Sedation caused brief hypotension or hypoxemia in fourteen patients. One hemorrhage followed polypectomy, and there was no peritonitis. Anemia persisted mainly in those with nephropathy or chronic inflammation.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Both ends of the gut should be examined in older adults with unexplained anemia. Had we stopped after finding gastritis, eight carcinomas would have been missed [<xref ref-type="bibr" rid="ref3">3</xref>]. Most of those patients were treated by laparoscopic colectomy and did not need chemotherapy. We did not examine the small intestine, where some lesions surely remained. Frail patients with cardiomyopathy may not tolerate the preparation for colonoscopy. For them, tomography is a reasonable alternative.</p>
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
